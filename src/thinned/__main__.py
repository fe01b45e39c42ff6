from thinned.cli import main

main()
