from observers.cli import main

main()
