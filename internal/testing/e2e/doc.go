// Package e2e tests the product whole, from modules outside the checkout, and holds the import rules.
package e2e
