/** Something on one cluster that a delivery waits for. */
export interface Wait {
  readonly cluster: string;
  readonly message: string;
  /** It will not end until somebody acts. */
  readonly failed: boolean;
}
