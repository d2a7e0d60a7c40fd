from gpuweave.cli.main import main

main()
