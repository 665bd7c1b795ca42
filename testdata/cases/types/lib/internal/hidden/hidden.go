package hidden

type Item struct{ SKU string }
