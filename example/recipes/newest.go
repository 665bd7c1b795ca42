package recipes

import "context"

// Search does its work only for the last change of each product.
type Search interface {
	//async:command unique=product order=product
	Index(ctx context.Context, product, title string) error
	//async:command debounce=30s/product
	Preview(ctx context.Context, product, title string) error
}
