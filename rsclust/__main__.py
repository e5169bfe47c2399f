from rsclust.cli.main import main

main()
