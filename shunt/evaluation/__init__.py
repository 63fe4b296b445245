"""`shunt eval`: real tasks through a real client, under several arms."""
