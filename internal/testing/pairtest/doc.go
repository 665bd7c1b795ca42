// Package pairtest runs the stock pairs of watermill-kafka and watermill-sql through FromWatermill.
// It is a module of its own, which keeps their clients out of the root's.
package pairtest
