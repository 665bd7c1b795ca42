package model

type Price struct{ Dollars float64 }
