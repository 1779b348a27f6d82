//! The wasm-bindgen surface under the npm package.
