"""The pages that compare two atlases and make a hypothetical one."""
