"""A dry run of the host program: the sizes, launches and contents that it gives its kernels. All of it is a guess."""
