from polytome.cli.main import main

main()
