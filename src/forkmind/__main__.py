from forkmind.cli import main

main()
