// Package api is the vocabulary of Hubless: messages, destinations and errors.
//
// It does no I/O. Package peer sends and receives what is defined here.
package api
