"""The steps of a release that come before the build, and between the build and the upload."""
