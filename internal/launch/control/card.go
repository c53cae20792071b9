package control

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// The variables by which tutti run tells a process that it is a rank.
const (
	EnvJob  = "TUTTI_JOB" // the address of the launcher's Listener
	EnvRank = "TUTTI_RANK"
	EnvSize = "TUTTI_SIZE"
)

// version is that of this package's messages.
const version = 1

// maxSetting is how much of a variable's value a Card keeps. It exceeds every
// valid value, and the 64 bytes of a Linux host name.
const maxSetting = 100

// Card is what a rank tells the others as it joins.
type Card struct {
	Version   int    `json:"version"`
	Protocol  uint32 `json:"protocol"`
	Transport string `json:"transport,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`
	Host      string `json:"host,omitempty"`
}

// NewCard describes this process, whose frames have the given protocol version.
// Values that are invalid are left for Agree, so that every rank learns of them.
func NewCard(protocol uint32) Card {
	setting := func(name string) string {
		value := strings.ToLower(strings.TrimSpace(os.Getenv(name)))
		return value[:min(len(value), maxSetting)]
	}
	card := Card{
		Version:   version,
		Protocol:  protocol,
		Transport: setting("TUTTI_TRANSPORT"),
		Algorithm: setting("TUTTI_ALGO"),
		Host:      setting("TUTTI_HOST"),
	}
	if card.Transport == "auto" {
		card.Transport = ""
	}
	if card.Host == "" {
		name, _ := os.Hostname()
		card.Host = strings.ToLower(name)
	}
	return card
}

// OnlyMPI reports whether TUTTI_TRANSPORT sends every byte through MPI.
func (c Card) OnlyMPI() bool { return c.Transport == "mpi" }

// Check reports a value that is invalid in itself.
func (c Card) Check() error {
	if c.Transport != "" && !c.OnlyMPI() {
		return fmt.Errorf("unknown TUTTI_TRANSPORT %q; the valid values are auto and mpi", c.Transport)
	}
	if len(c.Host) == maxSetting {
		return fmt.Errorf("TUTTI_HOST is longer than %d bytes", maxSetting-1)
	}
	return nil
}

// Agree returns an error unless the ranks with these cards can form a job.
func Agree(cards []Card) error {
	first := cards[0]
	for rank, c := range cards {
		if c.Version != first.Version || c.Protocol != first.Protocol {
			return fmt.Errorf("rank 0 speaks protocol version %d.%d and rank %d speaks %d.%d; build all ranks with one version of tutti",
				first.Version, first.Protocol, rank, c.Version, c.Protocol)
		}
		if err := c.Check(); err != nil {
			return fmt.Errorf("rank %d: %w", rank, err)
		}
		if c.Transport != first.Transport {
			return disagreement("TUTTI_TRANSPORT", first.Transport, rank, c.Transport)
		}
		if c.Algorithm != first.Algorithm {
			return disagreement("TUTTI_ALGO", first.Algorithm, rank, c.Algorithm)
		}
	}
	return nil
}

// AgreeWithoutMPI is Agree for a job that has only shared memory.
func AgreeWithoutMPI(cards []Card) error {
	if err := Agree(cards); err != nil {
		return err
	}
	if cards[0].Version != version {
		return fmt.Errorf("the program speaks protocol version %d and tutti run speaks %d; build both with one version of tutti",
			cards[0].Version, version)
	}
	const cure = "which tutti run does not use; start the job with mpirun or srun"
	for rank, c := range cards[1:] {
		if c.OnlyMPI() {
			return fmt.Errorf("TUTTI_TRANSPORT=mpi needs MPI, %s", cure)
		}
		if c.Host != cards[0].Host {
			return fmt.Errorf("TUTTI_HOST puts rank 0 on %q and rank %d on %q, and two hosts need MPI, %s",
				cards[0].Host, rank+1, c.Host, cure)
		}
	}
	return nil
}

func disagreement(variable, first string, rank int, other string) error {
	show := func(value string) string {
		if value == "" {
			return "unset"
		}
		return strconv.Quote(value)
	}
	return fmt.Errorf("%s is %s on rank 0 and %s on rank %d; set it alike on all ranks", variable, show(first), show(other), rank)
}
