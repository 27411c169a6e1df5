from kernelshift_server.cli import main

main()
