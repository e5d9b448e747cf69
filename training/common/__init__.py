"""What the stages share: users' inputs, tables and geometry."""
