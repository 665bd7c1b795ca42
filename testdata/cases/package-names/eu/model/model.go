package model

type Price struct{ Euros int }
