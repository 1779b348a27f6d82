//! Authenticated links between peers, over matchbox_socket or the relay.
