"""What a kernel's operations emit. These know the builder and its values, and no syntax tree."""
