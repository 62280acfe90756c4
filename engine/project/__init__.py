"""What a kernel's file takes from the rest of its workspace: flags, headers, launches and layout."""
