"""The kernels that a model file can hold."""

from typing import Annotated

from pydantic import Field

from kernelshift.kernels.standard import RBF, Laplace, Linear, Polynomial

AnyKernel = Annotated[RBF | Laplace | Linear | Polynomial, Field(discriminator="name")]
