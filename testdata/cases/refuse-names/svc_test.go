package svc

func RegisterShop() {}
