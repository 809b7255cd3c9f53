"""How a problem is asked. A method is a generator under `@method`, in a file of its own."""
