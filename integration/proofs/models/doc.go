// Package models has spin check the protocols that are written here in Promela.
package models
