"""`make gpu-check`: what only hardware can show. It needs no pytest, and installs nothing."""
