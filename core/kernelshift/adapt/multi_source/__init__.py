"""MultiFTLSVM: an SVM for each source, coupled to the target's."""

from kernelshift.adapt.multi_source.estimator import MultiSourceSVC

__all__ = ["MultiSourceSVC"]
