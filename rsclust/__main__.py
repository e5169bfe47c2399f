from rsclust.cli.start import start

start()
