from benchmarks.wide.run import main

main()
