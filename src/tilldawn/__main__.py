from tilldawn.cli import main

main()
