from separatrix.cli import main

main()
