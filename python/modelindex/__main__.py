from modelindex.cli import main

main()
