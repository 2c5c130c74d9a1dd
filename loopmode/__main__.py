from loopmode.cli import main

main()
