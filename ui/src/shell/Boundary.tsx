import { Component, type ReactNode } from "react";
import { Failure } from "../parts/Loaded";

/** A view that fails says so, and leaves the others within reach. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(cause: Error) {
    return { error: new Error(`This view failed: ${cause.message}. Reload the page.`) };
  }

  render() {
    return this.state.error ? <Failure error={this.state.error} /> : this.props.children;
  }
}
