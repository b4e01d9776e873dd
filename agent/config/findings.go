package config

type origins struct{}
