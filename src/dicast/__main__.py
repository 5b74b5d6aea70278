from dicast.cli import main

main()
