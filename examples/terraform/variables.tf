variable "resource_group" {
  description = "The resource group that holds the cluster's virtual network."
  type        = string
}

variable "virtual_network" {
  description = "A virtual network from which the API server can be reached."
  type        = string
}

variable "address_prefix" {
  description = "A free range of that network for the pool's subnet, such as 10.240.1.0/24."
  type        = string
}

variable "image_id" {
  description = "An image with the agent's package, kubelet and containerd."
  type        = string
}

variable "config" {
  description = "The path of the pool's config, made from ../join-managed-identity.yaml."
  type        = string
}

variable "ssh_public_key" {
  description = "Azure requires one. Nothing here opens a port for it."
  type        = string
}

variable "pool" {
  type    = string
  default = "pool1"
}

variable "size" {
  type    = string
  default = "Standard_D4s_v5"
}

variable "instances" {
  description = "The size to start with."
  type        = number
  default     = 3
}
