from whyfor.cli import main

# A local Dask worker imports this module again as it starts.
if __name__ == "__main__":
    main()
