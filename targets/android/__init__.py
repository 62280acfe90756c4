"""OpenCL on an Android phone: a native runner, and the adb commands that put it there and start it."""
