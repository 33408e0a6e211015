from comove.cli.main import main

main()
