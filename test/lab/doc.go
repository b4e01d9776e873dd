// Package lab gives tests real Kubernetes parts on one Linux machine.
package lab
