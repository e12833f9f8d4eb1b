from whyfor.cli import main

main()
