"""The backend that reuses earlier work. Whatever it calls exact must equal plain nvcc's result."""
