//go:build !linux

package spawn

import "errors"

// Run fails: it needs Linux.
func Run(Config) (status int, err error) {
	return 0, errors.New("tutti run needs Linux; start the program directly for goroutine ranks")
}
