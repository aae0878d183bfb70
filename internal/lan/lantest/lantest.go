// Package lantest keeps tests that use real sockets off the machine's network.
package lantest

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"testing"

	"example.com/hubless/internal/lan"
)

// refusalVariable carries the reason why Main failed to the tests that skip.
const refusalVariable = "LANTEST_REFUSAL"

// Main is the body of a TestMain. On Linux it runs the tests in a private
// network namespace with loopback up. Where the system refuses, it runs them in
// place, and those that call [Private] or [New] skip. It does not return.
func Main(m *testing.M) {
	if err := lan.Enter(); err != nil {
		_ = os.Setenv(refusalVariable, err.Error()) // the tests skip either way
	}
	os.Exit(m.Run())
}

// Private is the first line of a test that uses real sockets. On Linux it skips
// the test unless it runs in a private network namespace.
func Private(t testing.TB) {
	t.Helper()
	if runtime.GOOS == "linux" {
		skipUnlessPrivate(t)
	}
}

// New builds a LAN that lasts until the test ends. It skips the test where the
// system cannot provide one.
func New(t testing.TB, options lan.Options) *lan.LAN {
	t.Helper()
	skipUnlessPrivate(t)
	network, err := lan.New(options)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := network.Close(); err != nil {
			t.Error(err)
		}
	})
	return network
}

func skipUnlessPrivate(t testing.TB) {
	t.Helper()
	if !lan.Private() {
		t.Skip("not in a private network namespace:",
			cmp.Or(os.Getenv(refusalVariable), "TestMain must call lantest.Main"))
	}
}
