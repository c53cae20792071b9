//go:build !second

package main

type point struct{ X, Y int32 }

type stamp struct{ text string }

type node struct{ got []int32 }
