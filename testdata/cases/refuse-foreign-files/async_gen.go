package svc

// Somebody wrote this by hand.
