"""What a fit returns. This layer labels numbers and hands each job to the layer that does it."""
