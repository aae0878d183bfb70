package testnet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"

	"example.com/hubless/peer"
)

// Open opens a peer on the host, as a process that [Host.Kill] ends. Unless the
// configuration says otherwise, the peer has the host's name, logs nothing, and
// holds a key that the whole network shares. Its Dir, if it has one, is on the
// host's disk, and it reads the host's wall clock.
func (h *Host) Open(ctx context.Context, config peer.Config) (*peer.Peer, error) {
	config.Host = h.newProcess()
	if config.Name == "" {
		config.Name = h.name
	}
	if config.Dir != "" && config.Disk == nil {
		config.Disk = h.Disk()
	}
	if config.WallClock == nil {
		config.WallClock = h.wallClock
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Key == (peer.Key{}) && config.KeyFile == "" {
		// The key need not be secret: nothing leaves the simulation.
		sum := sha256.Sum256([]byte("testnet"))
		key, err := peer.ParseKey(hex.EncodeToString(sum[:]))
		if err != nil {
			return nil, err
		}
		config.Key = key
	}
	return peer.Open(ctx, config)
}
