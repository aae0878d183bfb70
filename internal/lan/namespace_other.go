//go:build !linux

package lan

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("network namespaces exist only on Linux")

// Enter fails: network namespaces exist only on Linux.
func Enter() error { return errNotLinux }

// Private reports false: network namespaces exist only on Linux.
func Private() bool { return false }

func newNetworkNamespace() (*os.File, error) { return nil, errNotLinux }
