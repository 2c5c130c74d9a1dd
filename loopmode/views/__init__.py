"""What people see. Text from an agent or a user is always shown as text."""
