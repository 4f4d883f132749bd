//! `report`, `compare` and `gate`, run as a user runs them.

mod baseline;
mod blind_spots;
mod causes;
mod compare;
mod decisions;
mod endings;
mod evidence;
mod figures;
mod files;
mod gate;
mod gateways;
mod headroom;
mod implied;
mod incidents;
mod like_load;
mod live_log;
mod objectives;
mod other_peers;
mod page;
mod peers;
mod rows;
mod simulated;
mod support;
